"""A job as the user's files hold it: data, label files, batches and predictions."""
