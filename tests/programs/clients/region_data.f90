! Checks array descriptors and Fortran's device routines against two devices with their own memory.
module region_data
  use omp_lib
  use openacc
  implicit none
  type :: field
    integer :: scale = 2
    integer, allocatable :: values(:)
  end type
  integer, allocatable :: declared(:)
  !$acc declare create(declared)
contains
  subroutine require(condition, label)
    logical, intent(in) :: condition
    character(*), intent(in) :: label
    if (.not. condition) error stop label
  end subroutine

  subroutine enter_array(array)
    integer :: array(:)
    !$omp target enter data map(to: array)
  end subroutine

  subroutine double_array(array)
    integer :: array(:)
    !$omp target
    array = 2 * array
    !$omp end target
  end subroutine

  subroutine check_dummy_arrays()
    integer :: a(3), b(3)
    a = 1
    b = 5
    call enter_array(a)
    call enter_array(b)
    call double_array(a)
    call double_array(b)
    call require(all(a == 1), 'a present array is not copied back')
    !$omp target exit data map(from: a, b)
    call require(all(a == 2) .and. all(b == 10), 'dummy arrays')
  end subroutine

  subroutine start_increment(array)
    integer :: array(:), step
    !$omp target nowait
    do step = 1, 2000000
      array = array + 1
      !$omp flush
    end do
    !$omp end target
  end subroutine

  ! Both calls pass their array through a pointer at the same stack address.
  subroutine check_concurrent_regions()
    integer :: a(3), b(3)
    a = 1
    b = 2
    call start_increment(a)
    call start_increment(b)
    !$omp taskwait
    call require(all(a == 2000001) .and. all(b == 2000002), 'concurrent regions')
  end subroutine

  subroutine check_swapped_pointers()
    integer, pointer :: old(:), new(:), spare(:)
    integer :: step
    allocate(old(2:4), new(2:4))
    old = 1
    !$acc data copy(old) create(new)
    do step = 1, 2
      !$acc serial present(old, new)
      new = old + step
      !$acc end serial
      spare => old
      old => new
      new => spare
    end do
    !$acc end data
    call require(all(old == 4), 'swapped pointers')
  end subroutine

  subroutine check_components()
    type(field) :: item
    !$acc enter data copyin(item)
    allocate(item%values(3), source=7)
    !$acc enter data copyin(item%values)
    !$acc serial present(item)
    item%values(3) = item%scale * size(item%values)
    !$acc end serial
    call require(item%values(3) == 7, 'a present component is not copied back')
    !$acc exit data copyout(item%values)
    !$acc exit data delete(item)
    call require(all(item%values == [7, 7, 6]) .and. .not. acc_is_present(item%scale), 'components')
  end subroutine

  integer function sum_declared()
    !$acc routine seq
    sum_declared = sum(declared)
  end function

  subroutine check_declared_array()
    integer :: size, total
    do size = 2, 3
      allocate(declared(size), source=4)
      !$acc enter data copyin(declared)
      !$acc serial copyout(total)
      total = sum_declared()
      !$acc end serial
      !$acc exit data delete(declared)
      deallocate(declared)
      call require(total == 4 * size, 'a declared allocatable array')
    end do
  end subroutine

  subroutine check_routines()
    integer :: grid(2, 3)
    character(8) :: name
    grid = 1
    call acc_set_device_num(1, acc_device_not_host)
    call acc_copyin(grid)
    call require(acc_is_present(grid, 24) .and. .not. acc_is_present(grid, 28_8), 'acc_is_present')
    !$acc serial present(grid) async(3)
    grid = 9
    !$acc end serial
    call acc_update_self_async(grid(:, 2), 3)
    call acc_wait(3)
    call acc_delete(grid)
    call require(sum(grid) == 22 .and. .not. acc_is_present(grid), 'acc_update_self_async')
    call acc_get_property_string(1, acc_device_not_host, acc_property_name, name)
    call require(name == 'cpu:1' .and. omp_get_num_devices() == 2, 'device queries')
    call require(omp_get_initial_device() == 2, 'omp_get_initial_device')
  end subroutine
end module

program main
  use region_data
  call check_dummy_arrays()
  call check_concurrent_regions()
  call check_swapped_pointers()
  call check_components()
  call check_declared_array()
  call check_routines()
  print '(a)', 'ok'
end program
