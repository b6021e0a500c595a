! How many minutes a cup of tea takes to cool from 90 to 50 degrees.
module newton
contains
  real function after_a_minute(temperature)
    real, intent(in) :: temperature
    after_a_minute = temperature - 0.1 * (temperature - 20)
  end function
end module

program cooling
  use newton
  real :: temperature = 90
  integer :: minutes = 0
  do while (temperature > 50)
    temperature = after_a_minute(temperature)
    minutes = minutes + 1
  end do
  print '(i0, a)', minutes, ' minutes'
end program
