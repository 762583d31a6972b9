"""What stored runs show: scores, comparisons, and the choice of a winner."""
