"""What `nsys export --type sqlite` makes of a report of Nsight Systems."""
