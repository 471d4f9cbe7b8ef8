"""One module for each command of `snitchc`, imported only when that command runs."""
