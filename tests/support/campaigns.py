"""A made-up fleet to plan for."""

from decaf_controller.campaign.fleet import Fleet

NO_INFINIBAND = {"ib-port-down": "it is off", "ib-errors": "it is off"}


def surveys_of(count):
    """Return what `fault survey` would say on that many hosts, and the inventory's groups."""
    survey = {
        "gpus": 8,
        "links": list(range(18)),
        "unfit": NO_INFINIBAND,
        "campaigns": [],
        "room": 1000,
    }
    surveys = {f"gpu-{n}": {**survey, "clique": n // 8} for n in range(count)}
    return surveys, {"even": list(surveys)[::2], "odd": list(surveys)[1::2]}


def fleet_of(count):
    return Fleet.read(*surveys_of(count))
