"""The paper's Tables 2 to 5: what each row is, running it, and printing it beside the paper's figure."""
