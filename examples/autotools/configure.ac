dnl Nothing here knows of forerun.
AC_INIT([orders], [1.0])
AM_INIT_AUTOMAKE([foreign subdir-objects])
AC_PROG_CC
LT_INIT([disable-static])
AC_CHECK_FUNC([malloc], [], [AC_MSG_ERROR([malloc is missing])])
AC_CHECK_FUNC([no_such_function], [AC_MSG_ERROR([a probe that should fail succeeded])])
AC_CHECK_SIZEOF([long])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
