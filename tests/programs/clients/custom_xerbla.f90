! Passes a negative size, and expects its custom xerbla to be called.
program custom_xerbla
  double precision :: a(2, 2) = 1, c(2, 2) = 0
  call dgemm('No transpose', 'Transpose', 2, 2, 2, 1d0, a, 2, a, 2, 0d0, c, 2)
  call dgemm('No transpose', 'Transpose', 2, -2, 2, 1d0, a, 2, a, 2, 0d0, c, 2)
  print '(f3.1)', c(2, 2)
end

subroutine xerbla(name, position)
  character(*) :: name
  integer :: position
  print '(a, 1x, i0)', name(1:5), position
end
