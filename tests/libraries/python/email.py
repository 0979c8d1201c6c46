# package: email
# work: parse a message in ISO 2022-JP and Windows-1252
# plugin: standard
# result: ["日本", "5 €"]
import email
import email.policy

RAW = b"""Subject: =?iso-2022-jp?b?GyRCRnxLXBsoQg==?=
Content-Type: text/plain; charset=windows-1252
Content-Transfer-Encoding: quoted-printable

5 =80"""


def run(job):
    message = email.message_from_bytes(RAW, policy=email.policy.default)
    return [str(message["subject"]), message.get_content()]
