"""What the information criteria are made from: units, their log likelihood, and PSIS."""
