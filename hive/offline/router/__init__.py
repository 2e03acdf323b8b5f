"""An environment for the `verifiers` package, in which a policy learns when to escalate.

The fields of `Source` and `Rules` are its arguments, and also its flags in `vf-eval`.
Only environment.py imports `verifiers`. Users import plugin.py, which is installed as `hive_router`.
"""
