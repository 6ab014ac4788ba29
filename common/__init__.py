"""What several folders share: errors, small helpers, and the features of training and serving."""
