! Offramp's Fortran interface. docs/api.md is the guide, and offramp.h has the contracts.
!
! Arrays are of any type and rank. Declare those that queued work uses `target, asynchronous`.
! Without `stat`, an error prints its cause and stops the program.
module offramp
  use, intrinsic :: iso_c_binding
  implicit none
  private

  ! The kind of devices, streams, buffers and results.
  integer, parameter, public :: offramp_handle = c_int64_t

  enum, bind(c)
    enumerator :: offramp_ok, offramp_bad_argument, offramp_unavailable, offramp_out_of_memory, &
      offramp_device_lost, offramp_system, offramp_unsupported, offramp_not_mapped, &
      offramp_released, offramp_forked, offramp_failed, offramp_timeout
  end enum
  enum, bind(c)
    enumerator :: offramp_forward, offramp_backward, offramp_real_to_complex, offramp_complex_to_real
  end enum

  enum, bind(c)  ! indices into `kinds` of offramp_f_array
    enumerator :: resident_array, in_array, out_array, inout_array
  end enum

  type, bind(c), public :: offramp_event
    integer(offramp_handle) :: stream = 0
    integer(c_int64_t) :: step = 0
  end type

  type, bind(c), public :: offramp_kernel
    type(c_ptr) :: address = c_null_ptr
  end type

  type, bind(c), public :: offramp_device_info
    character(kind=c_char) :: name(32), description(160)
    integer(c_int64_t) :: total_bytes, safe_bytes, held_bytes, cap_bytes  ! -1 for no limit
  end type

  type, bind(c), public :: offramp_arg
    integer(c_int64_t) :: opaque(136)
  end type

  public :: offramp_ok, offramp_bad_argument, offramp_unavailable, offramp_out_of_memory, &
    offramp_device_lost, offramp_system, offramp_unsupported, offramp_not_mapped, &
    offramp_released, offramp_forked, offramp_failed, offramp_timeout, &
    offramp_forward, offramp_backward, offramp_real_to_complex, offramp_complex_to_real
  public :: offramp_error, offramp_open, offramp_query, offramp_create_stream, offramp_release, &
    offramp_record, offramp_wait, offramp_finish, offramp_after, offramp_allocate, offramp_map, &
    offramp_upload, offramp_download, offramp_copy, offramp_find_kernel, offramp_launch, &
    offramp_call, offramp_fft, offramp_result_size, offramp_result_read, offramp_result_buffer, &
    offramp_get, offramp_value, offramp_whole, offramp_resident, offramp_in, offramp_out, &
    offramp_inout, offramp_result

  interface
    subroutine offramp_open(device, name, stat) bind(c, name="offramp_f_open")
      import
      integer(offramp_handle), intent(out) :: device
      character(*, c_char), intent(in), optional :: name
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_query(owner, info, stat) bind(c, name="offramp_f_query")
      import
      integer(offramp_handle), value :: owner
      type(offramp_device_info), intent(out) :: info
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_create_stream(owner, stream, stat) bind(c, name="offramp_f_create_stream")
      import
      integer(offramp_handle), value :: owner
      integer(offramp_handle), intent(out) :: stream
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_release(handle, stat) bind(c, name="offramp_f_release")
      import
      integer(offramp_handle), value :: handle
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_record(stream, event, stat) bind(c, name="offramp_f_record")
      import
      integer(offramp_handle), value :: stream
      type(offramp_event), intent(out) :: event
      integer(c_int), intent(out), optional :: stat
    end subroutine

    ! With `seconds`, `stat` may be offramp_timeout.
    subroutine offramp_wait(event, seconds, stat) bind(c, name="offramp_f_wait")
      import
      type(offramp_event), intent(in) :: event
      real(c_double), intent(in), optional :: seconds
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_finish(stream, stat) bind(c, name="offramp_f_finish")
      import
      integer(offramp_handle), value :: stream
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_after(stream, event, stat) bind(c, name="offramp_f_after")
      import
      integer(offramp_handle), value :: stream
      type(offramp_event), intent(in) :: event
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_allocate(owner, bytes, buffer, stat) bind(c, name="offramp_f_allocate")
      import
      integer(offramp_handle), value :: owner
      integer(c_size_t), value :: bytes
      integer(offramp_handle), intent(out) :: buffer
      integer(c_int), intent(out), optional :: stat
    end subroutine

    ! Copies between buffers.
    subroutine offramp_copy(stream, to, from, bytes, to_offset, from_offset, done, stat) &
        bind(c, name="offramp_f_copy")
      import
      integer(offramp_handle), value :: stream, to, from
      integer(c_size_t), value :: bytes
      integer(c_size_t), intent(in), optional :: to_offset, from_offset
      type(offramp_event), intent(out), optional :: done
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_find_kernel(library, name, kernel, stat) &
        bind(c, name="offramp_f_find_kernel")
      import
      character(*, c_char), intent(in) :: library, name
      type(offramp_kernel), intent(out) :: kernel
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_launch(stream, kernel, args, done, stat) bind(c, name="offramp_f_launch")
      import
      integer(offramp_handle), value :: stream
      type(offramp_kernel), intent(in) :: kernel
      type(offramp_arg), intent(in), contiguous, optional :: args(:)
      type(offramp_event), intent(out), optional :: done
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_call(stream, routine, args, done, stat) bind(c, name="offramp_f_call")
      import
      integer(offramp_handle), value :: stream
      character(*, c_char), intent(in) :: routine
      type(offramp_arg), intent(in), contiguous :: args(:)
      type(offramp_event), intent(out), optional :: done
      integer(c_int), intent(out), optional :: stat
    end subroutine

    ! `sizes` are in Fortran's order. `real_kind` is c_float or c_double.
    subroutine offramp_fft(stream, kind, real_kind, sizes, input, output, done, stat) &
        bind(c, name="offramp_f_fft")
      import
      integer(offramp_handle), value :: stream
      integer(c_int), value :: kind, real_kind
      integer(c_int), intent(in), contiguous :: sizes(:)
      type(offramp_arg), intent(in) :: input, output
      type(offramp_event), intent(out), optional :: done
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_result_size(result, bytes, stat) bind(c, name="offramp_f_result_size")
      import
      integer(offramp_handle), value :: result
      integer(c_size_t), intent(out) :: bytes
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine offramp_result_buffer(result, buffer, stat) bind(c, name="offramp_f_result_buffer")
      import
      integer(offramp_handle), value :: result
      integer(offramp_handle), intent(out) :: buffer
      integer(c_int), intent(out), optional :: stat
    end subroutine

    ! The arguments of launches and routines. A value is a number, a string or a structure.
    type(offramp_arg) function offramp_value(scalar) bind(c, name="offramp_f_value")
      import
      type(*), intent(in) :: scalar(..)
    end function
    type(offramp_arg) function offramp_whole(buffer) bind(c, name="offramp_f_whole")
      import
      integer(offramp_handle), value :: buffer
    end function
    type(offramp_arg) function offramp_result(handle) bind(c, name="offramp_f_result")
      import
      integer(offramp_handle), target :: handle
    end function
  end interface

  ! Arrays reach these only through module procedures. Given a component such as `q%y`, gfortran 12
  ! to 16 corrupts the descriptor of `q` in a call of a bind(c) procedure. For any other procedure it
  ! makes a temporary copy, which `offramp_is_temporary` detects.
  interface
    logical(c_bool) function offramp_is_temporary(array)
      import
      type(*), target, asynchronous :: array(..)
    end function

    subroutine map_array(owner, array, is_copy, buffer, stat) bind(c, name="offramp_f_map")
      import
      integer(offramp_handle), value :: owner
      type(*), target, asynchronous :: array(..)
      logical(c_bool), value :: is_copy
      integer(offramp_handle), intent(out) :: buffer
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine transfer_array(is_upload, stream, array, is_copy, buffer, offset, done, stat) &
        bind(c, name="offramp_f_transfer")
      import
      logical(c_bool), value :: is_upload, is_copy
      integer(offramp_handle), value :: stream
      type(*), target, asynchronous :: array(..)
      integer(offramp_handle), intent(in), optional :: buffer
      integer(c_size_t), intent(in), optional :: offset
      type(offramp_event), intent(out), optional :: done
      integer(c_int), intent(out), optional :: stat
    end subroutine

    subroutine read_result(result, array, stat) bind(c, name="offramp_f_result_read")
      import
      integer(offramp_handle), value :: result
      type(*), target, asynchronous :: array(..)
      integer(c_int), intent(out), optional :: stat
    end subroutine

    type(offramp_arg) function make_array_arg(kind, array, is_copy) bind(c, name="offramp_f_array")
      import
      integer(c_int), value :: kind
      type(*), target, asynchronous :: array(..)
      logical(c_bool), value :: is_copy
    end function
  end interface

  ! Allocates an array of a result's size, and fills it.
  interface offramp_get
    module procedure get_real32, get_real64, get_int32, get_int64
  end interface

contains

  subroutine offramp_map(owner, array, buffer, stat)
    integer(offramp_handle), value :: owner
    type(*), target, asynchronous :: array(..)
    integer(offramp_handle), intent(out) :: buffer
    integer(c_int), intent(out), optional :: stat
    call map_array(owner, array, offramp_is_temporary(array), buffer, stat)
  end subroutine

  ! An array or a section with strides in up to two dimensions. It is copied to its mapping, or
  ! packed into `into` at byte `offset`. A temporary copy requires `into`, and the call then blocks.
  subroutine offramp_upload(stream, array, into, offset, done, stat)
    integer(offramp_handle), value :: stream
    type(*), target, asynchronous :: array(..)
    integer(offramp_handle), intent(in), optional :: into
    integer(c_size_t), intent(in), optional :: offset
    type(offramp_event), intent(out), optional :: done
    integer(c_int), intent(out), optional :: stat
    call transfer_array(.true._c_bool, stream, array, offramp_is_temporary(array), into, offset, &
      done, stat)
  end subroutine

  subroutine offramp_download(stream, array, from, offset, done, stat)
    integer(offramp_handle), value :: stream
    type(*), target, asynchronous :: array(..)
    integer(offramp_handle), intent(in), optional :: from
    integer(c_size_t), intent(in), optional :: offset
    type(offramp_event), intent(out), optional :: done
    integer(c_int), intent(out), optional :: stat
    call transfer_array(.false._c_bool, stream, array, offramp_is_temporary(array), from, offset, &
      done, stat)
  end subroutine

  subroutine offramp_result_read(result, array, stat)
    integer(offramp_handle), value :: result
    type(*), target, asynchronous :: array(..)
    integer(c_int), intent(out), optional :: stat
    call read_result(result, array, stat)
  end subroutine

  type(offramp_arg) function offramp_resident(array)
    type(*), target, asynchronous :: array(..)
    offramp_resident = make_array_arg(resident_array, array, offramp_is_temporary(array))
  end function

  type(offramp_arg) function offramp_in(array)
    type(*), target, asynchronous :: array(..)
    offramp_in = make_array_arg(in_array, array, offramp_is_temporary(array))
  end function

  type(offramp_arg) function offramp_out(array)
    type(*), target, asynchronous :: array(..)
    offramp_out = make_array_arg(out_array, array, offramp_is_temporary(array))
  end function

  type(offramp_arg) function offramp_inout(array)
    type(*), target, asynchronous :: array(..)
    offramp_inout = make_array_arg(inout_array, array, offramp_is_temporary(array))
  end function

  function offramp_error() result(message)
    character(:), allocatable :: message
    character(1024, c_char) :: padded
    interface
      subroutine copy_error(text) bind(c, name="offramp_f_error")
        import
        character(*, c_char), intent(out) :: text
      end subroutine
    end interface
    call copy_error(padded)
    message = trim(padded)
  end function

  integer(c_size_t) function get_element_count(result, bits, stat)
    integer(offramp_handle), intent(in) :: result
    integer, intent(in) :: bits
    integer(c_int), intent(out), optional :: stat
    call offramp_result_size(result, get_element_count, stat)
    get_element_count = get_element_count / (bits / 8)
  end function

  subroutine get_real32(result, array, stat)
    integer(offramp_handle), intent(in) :: result
    real(c_float), allocatable, target, intent(out) :: array(:)
    integer(c_int), intent(out), optional :: stat
    allocate(array(get_element_count(result, storage_size(array), stat)))
    call offramp_result_read(result, array, stat)
  end subroutine

  subroutine get_real64(result, array, stat)
    integer(offramp_handle), intent(in) :: result
    real(c_double), allocatable, target, intent(out) :: array(:)
    integer(c_int), intent(out), optional :: stat
    allocate(array(get_element_count(result, storage_size(array), stat)))
    call offramp_result_read(result, array, stat)
  end subroutine

  subroutine get_int32(result, array, stat)
    integer(offramp_handle), intent(in) :: result
    integer(c_int32_t), allocatable, target, intent(out) :: array(:)
    integer(c_int), intent(out), optional :: stat
    allocate(array(get_element_count(result, storage_size(array), stat)))
    call offramp_result_read(result, array, stat)
  end subroutine

  subroutine get_int64(result, array, stat)
    integer(offramp_handle), intent(in) :: result
    integer(c_int64_t), allocatable, target, intent(out) :: array(:)
    integer(c_int), intent(out), optional :: stat
    allocate(array(get_element_count(result, storage_size(array), stat)))
    call offramp_result_read(result, array, stat)
  end subroutine

end module
