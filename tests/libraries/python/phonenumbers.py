# package: phonenumbers==9.0.46
# work: parse and format a number
# plugin: computing
# result: "+442079460958"
import phonenumbers


def run(job):
    return phonenumbers.format_number(phonenumbers.parse("020 7946 0958", "GB"), phonenumbers.PhoneNumberFormat.E164)
