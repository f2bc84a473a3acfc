"""A made-up fleet to plan for."""

from decaf_controller.campaign.fleet import Fleet

NO_INFINIBAND = {"ib-port-down": "it is off", "ib-errors": "it is off"}


def fleet_of(count):
    """Return a fleet of 8-GPU hosts, eight to a clique, in the groups `even` and `odd`."""
    survey = {
        "gpus": 8,
        "links": list(range(18)),
        "unfit": NO_INFINIBAND,
        "campaigns": [],
        "room": 1000,
    }
    surveys = {f"gpu-{n}": {**survey, "clique": n // 8} for n in range(count)}
    return Fleet(surveys, {"even": list(surveys)[::2], "odd": list(surveys)[1::2]})
