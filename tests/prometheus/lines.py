"""A type's reading of raw samples, as `Autoscaler` takes them."""

from warmline.servers.reading.scrapes import scrape_of


def samples(values, **shared):
    """A name may be followed by labels, as in `name le=1 rank=0`. A value of None leaves the series out."""
    for key, value in values.items():
        name, *labels = key.split()
        if value is not None:
            yield name, shared | dict(label.split("=") for label in labels), value


def scrape(server, values, at_s=0):
    return scrape_of(server.kind, at_s, samples(values, model_name="chat"))


def load_between(server, before, after):
    """Ten seconds apart."""
    return server.kind.load_between(server, scrape(server, before), scrape(server, after, 10))


def fault(server, values):
    signal_problem = server.kind.find_fault(server, [scrape(server, values)])
    return signal_problem and signal_problem.message


def workload(image, *command, name="server"):
    container = {"name": name, "image": image, "command": list(command)}
    return {"metadata": {}, "spec": {"template": {"spec": {"containers": [container]}}}}
