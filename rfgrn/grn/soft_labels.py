"""Soft labels from input densities: the paper's eq. 7."""

from torch import Tensor
from torch.nn import functional as F

_LEAD = 2.0


def soft_labels(log_posterior: Tensor, y: Tensor, *, share: float) -> Tensor:
    """Label vectors that sum to 1 and in which the true class has at least twice any other's weight.

    The paper asks of its β only that it normalise and put the true class first. Ours mixes the
    posterior with the hard label and then, where that is not enough, raises the true class.

    Parameters
    ----------
    log_posterior : Tensor of shape (n, n_classes)
        log p(x | class) + log p(class), up to a constant in each row.
    y : Tensor of shape (n,)
    share : float
        The posterior's weight: 0 gives hard labels and 1 the paper's.
    """
    hard = F.one_hot(y, log_posterior.shape[1]).to(log_posterior.dtype)
    labels = hard.lerp(log_posterior.softmax(1), share)
    rival = (labels * (1 - hard)).amax(1, keepdim=True)
    return F.normalize(labels.maximum(_LEAD * rival * hard), p=1)
