# Exit code 3 means that it waits. Trouble with one command does not hold up the other.
code=0
@VEND@ rollout --resume --mode apply || [ $? = 3 ] || code=1
@VEND@ rollout --all --mode apply || [ $? = 3 ] || code=1
exit $code
