"""What runs inside a script's process. None of it is a defence: a script that undoes it gains nothing."""
