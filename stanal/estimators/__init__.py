"""scikit-learn's conventions around the models: users' data in, and named classes out."""
