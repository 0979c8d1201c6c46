# package: Faker==40.83.0
# work: make a German account number
# plugin: computing
# result: ["DE", 22]
from faker import Faker


def run(job):
    iban = Faker("de_DE").iban()
    return [iban[:2], len(iban)]
