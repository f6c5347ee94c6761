"""The Stan programs: which models each fits, the data that it takes and the draws it gives."""
