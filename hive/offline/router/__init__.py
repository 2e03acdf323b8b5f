"""An environment for the `verifiers` package, in which a policy learns when to escalate.

Only environment.py imports `verifiers`. Users import plugin.py, which is installed as `hive_router`.
"""
