"""The faults of labelling."""

from geocog.scene.errors import GeocogError


class LabelError(GeocogError):
    code = "bad_labels"


class EndpointError(GeocogError):
    """No further request can succeed."""

    code = "bad_endpoint"


class RequestError(GeocogError):
    """One request got no answer."""

    code = "request_failed"


class AnswerError(GeocogError):
    """A model answered, but never validly."""

    code = "bad_answer"
