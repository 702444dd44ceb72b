"""The command line: one module for each verb, and all that is printed."""

VERBS = ("bench", "cancel", "check", "completion", "decide", "doctor", "evaluate", "report", "status", "sync")
