BEGIN TRANSACTION;
CREATE TABLE symbandit_assignments (
	unit TEXT NOT NULL,
	segment TEXT NOT NULL,
	arm TEXT NOT NULL,
	propensity DOUBLE NOT NULL,
	time BIGINT NOT NULL,
	PRIMARY KEY (unit)
)
 WITHOUT ROWID

;
INSERT INTO "symbandit_assignments" VALUES('ann','US','3',3.33333333333332149095e-01,1772409600000000);
INSERT INTO "symbandit_assignments" VALUES('bo','DE','2',3.33333333333335701809e-01,1772496000000000);
CREATE TABLE symbandit_experiment (
	version INTEGER NOT NULL,
	salt TEXT NOT NULL,
	complete BOOLEAN NOT NULL,
	problem TEXT NOT NULL,
	publication INTEGER NOT NULL,
	PRIMARY KEY (version)
);
INSERT INTO "symbandit_experiment" VALUES(1,'c4baefb44d68d53d61b46fda901e9da81b1b2f6e845d49e38378a0aa975e7a6d',0,'{"description": "", "family": "gaussian", "sigma": ["1", "1", "1", "1", "1", "1"], "params": {"a": {"range": ["[0, 9]"]}}, "arms": {"1 (US)": "a", "2 (US)": "2*a", "3 (US)": "3*a", "1 (DE)": "a", "2 (DE)": "2*a", "3 (DE)": "3*a"}, "prior": {}, "curve": [{"names": ["a", "mean", "x"], "settings": {"x": [1.0, 2.0, 3.0]}, "means": ["a*x", "a*x"], "utilities": ["mean", "mean"]}], "window": "2 days", "pairs": {"arms": ["1", "2", "3"], "segments": ["US", "DE"]}, "retired": ["3"]}',1);
CREATE TABLE symbandit_rewards (
	id TEXT NOT NULL,
	unit TEXT NOT NULL,
	reward DOUBLE NOT NULL,
	time BIGINT NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(unit) REFERENCES symbandit_assignments (unit)
)
 WITHOUT ROWID

;
INSERT INTO "symbandit_rewards" VALUES('a','ann',1.5,1772496000000000);
INSERT INTO "symbandit_rewards" VALUES('b','ann',2.0,1772496000000000);
INSERT INTO "symbandit_rewards" VALUES('c','bo',2.0,1772841600000000);
CREATE TABLE symbandit_shares (
	publication INTEGER NOT NULL,
	segment TEXT NOT NULL,
	high BIGINT NOT NULL,
	arm TEXT NOT NULL,
	share DOUBLE NOT NULL,
	time BIGINT NOT NULL,
	PRIMARY KEY (publication, segment, high)
)
 WITHOUT ROWID

;
INSERT INTO "symbandit_shares" VALUES(0,'DE',93824992236885,'1',3.33333333333332149095e-01,1798790548940228);
INSERT INTO "symbandit_shares" VALUES(0,'DE',187649984473771,'2',3.33333333333335701809e-01,1798790548940228);
INSERT INTO "symbandit_shares" VALUES(0,'DE',281474976710656,'3',3.33333333333332149095e-01,1798790548940228);
INSERT INTO "symbandit_shares" VALUES(0,'US',93824992236885,'1',3.33333333333332149095e-01,1798790548940228);
INSERT INTO "symbandit_shares" VALUES(0,'US',187649984473771,'2',3.33333333333335701809e-01,1798790548940228);
INSERT INTO "symbandit_shares" VALUES(0,'US',281474976710656,'3',3.33333333333332149095e-01,1798790548940228);
INSERT INTO "symbandit_shares" VALUES(1,'DE',140737488355327,'1',4.99999999999996447286e-01,1798790548985182);
INSERT INTO "symbandit_shares" VALUES(1,'DE',281474976710656,'2',5.00000000000003552713e-01,1798790548985182);
INSERT INTO "symbandit_shares" VALUES(1,'US',140737488355327,'1',4.99999999999996447286e-01,1798790548985182);
INSERT INTO "symbandit_shares" VALUES(1,'US',281474976710656,'2',5.00000000000003552713e-01,1798790548985182);
CREATE INDEX ix_symbandit_rewards_unit ON symbandit_rewards (unit);
COMMIT;
