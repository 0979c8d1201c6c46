# package: email-validator==2.4.0
# work: normalize an international address, without a look-up in DNS
# plugin: computing
# result: "ada@xn--bcher-kva.example.com"
from email_validator import validate_email


def run(job):
    return validate_email("ada@Bücher.example.com", check_deliverability=False).ascii_email
