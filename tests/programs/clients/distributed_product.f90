! Multiplies two matrices with ScaLAPACK, in blocks that are large enough to offload.
program distributed_product
  implicit none
  integer, parameter :: n = 512, block_size = 256
  integer :: context, rank, rank_count, descriptor(9), info
  double precision, allocatable :: a(:, :), c(:, :)

  call blacs_pinfo(rank, rank_count)
  call blacs_get(-1, 0, context)
  call blacs_gridinit(context, 'R', 1, rank_count)
  call descinit(descriptor, n, n, block_size, block_size, 0, 0, context, n, info)
  allocate (a(n, n/rank_count), c(n, n/rank_count), source=1d0)
  call pdgemm('N', 'N', n, n, n, 1d0, a, 1, 1, descriptor, a, 1, 1, descriptor, 0d0, c, 1, 1, &
              descriptor)
  print '(i0)', nint(c(1, 1))
  call blacs_exit(0)
end program
