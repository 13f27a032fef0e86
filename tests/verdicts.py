def doubts(summary):
    """What each reason against a run's mapping is called."""
    against = [] if summary["verdict"] == "trust" else summary.get("reasons", [])
    return [reason.partition(":")[0] for reason in against]
