"""The paper's experiments, rerun through the public interface: python -m experiments."""
