CREATE TABLE verification (
    finding TEXT NOT NULL,
    event INTEGER,
    detail TEXT NOT NULL
);

CREATE TABLE stages (
    stage TEXT PRIMARY KEY,
    title TEXT,
    protocol TEXT,
    frozen INTEGER REFERENCES events (seq),
    amendments INTEGER,
    planned INTEGER,
    completed INTEGER,
    failed INTEGER,
    missing INTEGER,
    sealed INTEGER
);

CREATE TABLE hypotheses (
    stage TEXT REFERENCES stages (stage),
    id TEXT,
    decision TEXT,
    confirmatory INTEGER,
    metric TEXT,
    treatment TEXT,
    control TEXT,
    estimate REAL,
    ci_low REAL,
    ci_high REAL,
    p REAL,
    p_adjusted REAL,
    clusters INTEGER,
    family TEXT,
    evidence TEXT,
    explanation TEXT,
    PRIMARY KEY (stage, id)
);

CREATE TABLE trials (
    stage TEXT REFERENCES stages (stage),
    trial TEXT,
    item TEXT,
    cluster TEXT,
    condition TEXT,
    repeat INTEGER,
    status TEXT,
    metrics TEXT,
    error TEXT,
    starts INTEGER,
    superseded INTEGER,
    finished INTEGER REFERENCES events (seq),
    PRIMARY KEY (stage, trial)
);

CREATE TABLE executions (
    event INTEGER PRIMARY KEY REFERENCES events (seq),
    stage TEXT REFERENCES stages (stage),
    runtime TEXT,
    sandbox TEXT,
    program TEXT REFERENCES blobs (ref),
    input TEXT,
    exit TEXT,
    stdout TEXT,
    error TEXT,
    ms INTEGER
);

CREATE TABLE verdicts (
    event INTEGER PRIMARY KEY REFERENCES events (seq),
    stage TEXT REFERENCES stages (stage),
    item TEXT,
    procedure TEXT,
    inputs TEXT,
    failed TEXT,
    reasons TEXT
);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    time TEXT,
    type TEXT,
    stage TEXT,
    trial TEXT,
    data TEXT,
    blobs TEXT,
    hash TEXT
);

CREATE TABLE blobs (
    ref TEXT PRIMARY KEY,
    first_used INTEGER REFERENCES events (seq),
    role TEXT,
    content TEXT
);

CREATE INDEX events_by_type ON events (type);
CREATE INDEX events_by_trial ON events (trial);
