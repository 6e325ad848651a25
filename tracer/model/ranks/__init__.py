"""What is compared between the ranks of a job."""
