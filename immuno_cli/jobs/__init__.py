"""One use case each, shared by the command and the estimator."""
