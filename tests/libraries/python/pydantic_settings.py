# package: pydantic-settings==2.16.4
# work: read settings from the environment
# plugin: extensions
# result: ["localhost", "**********"]
from pydantic import HttpUrl, SecretStr
from pydantic_settings import BaseSettings


class Settings(BaseSettings):
    api_url: HttpUrl
    api_key: SecretStr


settings = Settings()


def run(job):
    return [settings.api_url.host, str(settings.api_key)]
