"""echod beside other echo servers, driven by echoprobe. Run it with `make bench`."""
