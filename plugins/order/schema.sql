CREATE TABLE accounts (customer text PRIMARY KEY, cents bigint NOT NULL);
CREATE TABLE stock (item text PRIMARY KEY, available integer NOT NULL);
CREATE TABLE parcels (number bigserial PRIMARY KEY, address text NOT NULL);

INSERT INTO accounts VALUES ('ada', 10000);
INSERT INTO stock VALUES ('kettle', 5), ('teapot', 5), ('samovar', 0);
