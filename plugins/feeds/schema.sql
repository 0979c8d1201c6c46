CREATE TABLE members (id bigint PRIMARY KEY, club bigint NOT NULL);
CREATE INDEX ON members (club);

-- The two counts stay NULL until every delivery has ended.
CREATE TABLE posts (id bigint PRIMARY KEY, club bigint NOT NULL, delivered integer, undelivered integer);

CREATE TABLE feed (member bigint, post bigint, PRIMARY KEY (member, post));
