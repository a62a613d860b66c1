"""Ridge by conjugate gradients on the data, for terms whose exact moments are too dear."""
