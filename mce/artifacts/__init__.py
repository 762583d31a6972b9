"""What a study builds and stores: data, features, bias models, inferred groups and runs."""
