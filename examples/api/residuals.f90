! Forms b - A x on the device, selects the large residuals in a kernel, and downloads one row.
program residuals
  use, intrinsic :: iso_fortran_env, only: real64
  use offramp
  implicit none
  integer, parameter :: n = 300
  real(real64), allocatable, target, asynchronous :: a(:, :), x(:, :), b(:, :)
  real(real64), allocatable :: large(:)
  integer(offramp_handle) :: device, stream, mapping
  integer(offramp_handle), target :: found
  type(offramp_kernel) :: find_outliers
  character(32) :: name

  allocate(a(n, n), x(n, n))
  call random_number(a)
  call random_number(x)
  b = matmul(a, x)
  b(7, 9) = b(7, 9) + 0.5_real64

  call get_command_argument(1, name)
  call offramp_open(device, name)
  call offramp_create_stream(device, stream)
  call offramp_find_kernel('./libkernels.so', 'find_outliers', find_outliers)

  call offramp_map(stream, b, mapping)
  call offramp_upload(stream, b)
  call offramp_call(stream, 'dgemm', [offramp_value('N'), offramp_value('N'), &
    offramp_value(n), offramp_value(n), offramp_value(n), offramp_value(-1), &
    offramp_in(a), offramp_value(n), offramp_in(x), offramp_value(n), &
    offramp_value(1), offramp_resident(b), offramp_value(n)])
  call offramp_launch(stream, find_outliers, [offramp_resident(b), offramp_value(1e-9), offramp_result(found)])
  call offramp_download(stream, b(7, :))

  call offramp_get(found, large)
  call offramp_finish(stream)
  print '(i0, a, f3.1, a, i0)', size(large), ' residual of ', large(1), ' in column ', maxloc(b(7, :))

  call offramp_release(found)
  call offramp_release(mapping)
  call offramp_release(stream)
  call offramp_release(device)
end program
