! Sections, buffers, math and errors through the Fortran module. It stops at the first wrong result.
program sections
  use, intrinsic :: iso_c_binding
  use offramp
  implicit none
  integer, target, asynchronous :: cube(6, 5, 4), reference(6, 5, 4), packed(24), info
  complex(c_float), target, asynchronous :: wave(4, 2)
  real(c_float), target, asynchronous :: matrix(2, 2)
  integer(offramp_handle) :: device, stream, mapping, first, second
  type(offramp_event) :: event
  type(offramp_device_info) :: device_info
  character(16) :: name
  integer :: i, stat
  type pair
    integer :: x, y
  end type
  type(pair), allocatable, target, asynchronous :: pairs(:)

  call get_command_argument(1, name)
  call offramp_open(device, name)
  call offramp_create_stream(device, stream)
  reference = reshape([(i, i = 1, 120)], shape(cube))
  cube = reference
  call offramp_map(stream, cube, mapping)
  call offramp_upload(stream, cube, done=event)
  call offramp_wait(event, 60d0)

  cube = 0
  call offramp_download(stream, cube(2:5, 2:4, 2:3))
  call offramp_finish(stream)
  if (any(cube(2:5, 2:4, 2:3) /= reference(2:5, 2:4, 2:3)) .or. count(cube /= 0) /= 24) error stop 1

  call offramp_allocate(device, 100_c_size_t, first)
  call offramp_allocate(device, 96_c_size_t, second)
  call offramp_upload(stream, reference(3, 1:4, :), into=first, offset=4_c_size_t)
  call offramp_copy(stream, second, first, 64_c_size_t, from_offset=4_c_size_t)
  call offramp_download(stream, packed(:16), from=second)
  call offramp_record(stream, event)
  call offramp_wait(event)
  if (any(packed(:16) /= [reference(3, 1:4, :)])) error stop 2
  pairs = [pair(-1, 0), pair(-2, 0)]
  call offramp_download(stream, pairs(:)%y, from=second)
  call offramp_finish(stream)
  if (any(pairs%x /= [-1, -2]) .or. any(pairs%y /= packed(:2))) error stop 6
  call check_components(pairs)
  do i = 1, 2  ! a corrupted descriptor shows in the second call
    pairs%y = [10, 20] * i
    call offramp_upload(stream, pairs%y, into=first)
    call offramp_download(stream, pairs%x, from=first)
    call offramp_finish(stream)
    if (any(pairs%x /= [10, 20] * i) .or. any(pairs%y /= pairs%x)) error stop 7
  end do
  call offramp_map(stream, pairs%y, mapping, stat)
  if (stat /= offramp_bad_argument .or. index(offramp_error(), 'temporary copy') == 0) error stop 8
  deallocate(pairs)
  call check_lower_bounds()
  call offramp_query(stream, device_info)
  if (device_info%held_bytes < 196 .or. device_info%cap_bytes /= -1) error stop 3

  wave = reshape([1, -1, 1, -1, 1, -1, 1, -1], shape(wave))
  call offramp_fft(stream, offramp_forward, c_float, shape(wave), offramp_in(wave), offramp_out(wave))
  matrix = reshape([1, 2, 2, 1], shape(matrix))
  call offramp_call(stream, 'spotrf', [offramp_value('lower'), offramp_value(2_c_int64_t), &
    offramp_inout(matrix), offramp_value(2), offramp_out(info)])
  call offramp_finish(stream)
  if (abs(wave(3, 1) - 8) > 1e-5 .or. info /= 2) error stop 4

  call offramp_upload(stream, cube(6:1:-1, 1, 1), stat=stat)
  print '(i0, 1x, a)', stat, offramp_error()
  call offramp_upload(stream, reference, stat=stat)
  if (stat /= offramp_not_mapped) error stop 5
  call offramp_release(first)
  call offramp_release(first)

contains

  subroutine check_components(dummy)
    type(pair), allocatable, target, asynchronous :: dummy(:)
    integer, pointer :: component(:)
    dummy = [pair(1, 2), pair(3, 4)]
    call offramp_upload(stream, dummy%y, into=first)
    call expect_in_first([2, 4])
    component => dummy%y
    call upload_pointer(component)
    call expect_in_first([2, 4])
    call offramp_upload(stream, dummy%x + 4, into=first)
    call expect_in_first([5, 7])
  end subroutine

  subroutine upload_pointer(values)
    integer, pointer, intent(in) :: values(:)
    call offramp_upload(stream, values, into=first)
  end subroutine

  subroutine expect_in_first(expected)
    integer, intent(in) :: expected(2)
    integer, target, asynchronous :: actual(2)
    call offramp_download(stream, actual, from=first)
    call offramp_finish(stream)
    if (any(actual /= expected)) error stop 9
  end subroutine

  ! Variables whose bounds start at 0 are not temporaries.
  subroutine check_lower_bounds()
    integer, target, asynchronous :: fixed(0:3, 0:1)
    integer, allocatable, target, asynchronous :: allocated_values(:)
    integer, pointer :: alias(:)
    integer(offramp_handle) :: mappings(2)
    allocate(allocated_values(0:3), source=1)
    fixed = 1
    alias => allocated_values
    call offramp_map(stream, fixed, mappings(1))
    call offramp_map(stream, allocated_values, mappings(2))
    call offramp_upload(stream, alias)
    call upload_assumed_shape(fixed)
    call offramp_finish(stream)
    call offramp_release(mappings(1))
    call offramp_release(mappings(2))
  end subroutine

  subroutine upload_assumed_shape(values)
    integer, target, asynchronous :: values(0:, 0:)
    call offramp_upload(stream, values)
  end subroutine
end program
