! Solves a linear system and finds eigenvalues and singular values with LAPACK, and formats them.
program solve
  implicit none
  integer, parameter :: n = 150
  real(8) :: a(n, n), b(n, n), x(n), values(n), space(20 * n), none(1, 1)
  integer :: i, j, pivots(n), info
  character(40) :: text
  a = reshape([((1d0 / (i + j) + merge(i, 0, i == j), i = 1, n), j = 1, n)], [n, n])
  b = a
  x = 1
  call dgesv(n, 1, b, n, pivots, x, n, info)
  print '(i0, 3es20.10)', info, x(:3)
  b = matmul(a, transpose(a))
  call dsyev('V', 'U', n, b, n, values, space, size(space), info)
  print '(i0, 3f20.6)', info, values(n - 2:)
  call dgesvd('N', 'N', n, n, a, n, values, none, 1, none, 1, space, size(space), info)
  write (text, *) values(1)
  read (text, *) x(1)
  print *, info, x(1), maxloc(values), trim(adjustl(text))
end program
