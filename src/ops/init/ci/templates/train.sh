# Exit code 3 means that it waits. Trouble with one command does not hold up the other.
code=0
@VEND@ rollout --resume --open || [ $? = 3 ] || code=1
@VEND@ rollout --all --open || [ $? = 3 ] || code=1
exit $code
