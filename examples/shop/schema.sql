CREATE TABLE products (
  id int PRIMARY KEY,
  name text NOT NULL,
  cents int NOT NULL CHECK (cents > 0)
);
INSERT INTO products VALUES (1, 'Enamel kettle', 4900), (2, 'Stoneware mug', 1400);

CREATE TABLE orders (
  id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  product_id int NOT NULL REFERENCES products,
  cents int NOT NULL
);

-- One row, which only the leader's job writes.
CREATE TABLE takings (orders int NOT NULL, cents bigint NOT NULL, server text, fence bigint);
INSERT INTO takings VALUES (0, 0);

-- Each product query draws a number, so the count on the page is the database's own.
CREATE SEQUENCE product_queries;
