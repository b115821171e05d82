"""Every statement, in the SQL that SQLite and PostgreSQL share.

An engine fills in the few words in braces. `{each}` is a list of texts, as a table with the column `value`.
Instants are milliseconds since 1970, and amounts are micro-units.
"""

SCHEMA_VERSION = 1

_LIVE = "state IN ('open', 'lapsed', 'expired')"
_WAITING = "state IN ('accepted', 'queued')"
_TURNED_AWAY = "state IN ('dropped', 'refused')"

SCHEMA = (
    # One row. `allowance` is the newest valid document ever armed.
    """CREATE TABLE head (
        schema_version {integer} NOT NULL,
        agent TEXT NOT NULL,
        owner TEXT NOT NULL,
        allowance TEXT,
        cleared {integer} NOT NULL DEFAULT 0,
        fault TEXT,
        arrivals {integer} NOT NULL DEFAULT 0,
        waiting {integer} NOT NULL DEFAULT 0
    )""",
    # Only ever appended to. `estimated_micro` is the part of the amount that nobody reported.
    """CREATE TABLE entries (
        seq {serial},
        at {integer} NOT NULL,
        kind TEXT NOT NULL,
        task TEXT NOT NULL,
        context TEXT,
        currency TEXT NOT NULL,
        amount_micro {integer} NOT NULL,
        estimated_micro {integer} NOT NULL,
        tokens {integer},
        id TEXT,
        reservation TEXT
    )""",
    "CREATE UNIQUE INDEX entries_by_id ON entries (id) WHERE id IS NOT NULL",
    # Sums for each task, context and day, and for 'all', so that no decision reads the entries.
    """CREATE TABLE rollups (
        scope TEXT NOT NULL,
        name TEXT NOT NULL,
        currency TEXT NOT NULL,
        spent_micro {integer} NOT NULL,
        estimated_micro {integer} NOT NULL,
        reserved_micro {integer} NOT NULL,
        entries {integer} NOT NULL,
        PRIMARY KEY (scope, name, currency)
    ) {clustered}""",
    # `sender` is null for the owner's own work. The ceiling is the requester's.
    """CREATE TABLE tasks (
        id TEXT PRIMARY KEY,
        sender TEXT,
        context TEXT,
        ceiling_micro {integer},
        ceiling_currency TEXT
    ) {clustered}""",
    # `kind` is 'own' for the agent's own work. For a request it is 'accepted' or 'queued', and the id is
    # the sender's, which need not be unique.
    """CREATE TABLE reservations (
        seq {integer} PRIMARY KEY,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        task TEXT NOT NULL,
        context TEXT,
        amount_micro {integer} NOT NULL,
        currency TEXT NOT NULL,
        opened_at {integer} NOT NULL,
        expires_at {integer} NOT NULL,
        state TEXT NOT NULL DEFAULT 'open',
        metered TEXT,
        shared_micro {integer} NOT NULL DEFAULT 0,
        estimated_micro {integer} NOT NULL DEFAULT 0,
        lapsed_at {integer},
        total_micro {integer},
        total_currency TEXT,
        total_tokens {integer}
    )""",
    "CREATE UNIQUE INDEX reservations_by_id ON reservations (id) WHERE kind = 'own'",
    "CREATE INDEX reservations_by_expiry ON reservations (expires_at) WHERE state = 'open'",
    f"CREATE INDEX reservations_by_task ON reservations (task) WHERE {_LIVE}",
    # Every verified envelope that arrived: the replay memory and, for admitted ones, the inbox.
    """CREATE TABLE requests (
        seq {integer} PRIMARY KEY,
        id TEXT NOT NULL,
        sender TEXT NOT NULL,
        signature TEXT NOT NULL,
        state TEXT NOT NULL,
        received_at {integer} NOT NULL,
        reply TEXT,
        reservation {integer},
        price_micro {integer},
        price_currency TEXT,
        envelope TEXT,
        answer TEXT,
        answer_digest TEXT
    )""",
    "CREATE UNIQUE INDEX requests_by_id ON requests (id, sender)",
    f"CREATE INDEX requests_waiting ON requests (seq) WHERE {_WAITING}",
    "CREATE INDEX requests_held ON requests (seq) WHERE state = 'held'",
    f"CREATE INDEX requests_turned_away ON requests (received_at) WHERE {_TURNED_AWAY}",
    # What answered requests really cost, for estimating the next.
    """CREATE TABLE costs (
        seq {serial},
        at {integer} NOT NULL,
        offering TEXT NOT NULL,
        currency TEXT NOT NULL,
        amount_micro {integer} NOT NULL
    )""",
    "CREATE INDEX costs_by_offering ON costs (currency, offering, seq)",
    "CREATE INDEX costs_by_currency ON costs (currency, seq)",
)

ADD_HEAD = "INSERT INTO head (schema_version, agent, owner) VALUES (?, ?, ?)"
VERSION = "SELECT schema_version FROM head"
IDENTITY = "SELECT agent, owner FROM head"
HEAD = """SELECT schema_version, allowance, cleared, fault, arrivals, waiting,
    (SELECT min(expires_at) FROM reservations WHERE state = 'open') FROM head"""
SET_POLICY = "UPDATE head SET allowance = ?, cleared = ?, fault = ?"
SET_COUNTS = "UPDATE head SET arrivals = ?, waiting = ?"

_ENTRY = "at, kind, task, context, currency, amount_micro, estimated_micro, tokens, id, reservation"
ADD_ENTRIES = f"INSERT INTO entries ({_ENTRY}) VALUES {{rows}}"
ENTRIES_BY_ID = f"SELECT {_ENTRY} FROM entries WHERE id IN {{each}}"
ENTRIES_AFTER = f"SELECT seq, {_ENTRY} FROM entries WHERE seq > ? ORDER BY seq LIMIT ?"
LATEST_ENTRIES = f"SELECT {_ENTRY} FROM entries ORDER BY seq DESC LIMIT ?"

_BALANCE = "spent_micro, estimated_micro, reserved_micro, entries"
ROLLUPS_BY_NAME = f"SELECT name, currency, {_BALANCE} FROM rollups WHERE scope = ? AND name IN {{each}}"
ROLLUPS_BETWEEN = f"""SELECT name, currency, {_BALANCE} FROM rollups
    WHERE scope = ? AND name BETWEEN ? AND ? ORDER BY name"""
ROLLUPS_IN_CURRENCY = f"SELECT name, {_BALANCE} FROM rollups WHERE scope = ? AND currency = ? ORDER BY name"
PUT_ROLLUPS = f"""INSERT INTO rollups (scope, name, currency, {_BALANCE}) VALUES {{rows}}
    ON CONFLICT (scope, name, currency) DO UPDATE SET spent_micro = excluded.spent_micro,
    estimated_micro = excluded.estimated_micro, reserved_micro = excluded.reserved_micro,
    entries = excluded.entries"""
SUMS_BETWEEN = {
    scope: f"""SELECT {scope}, sum(amount_micro), sum(estimated_micro), 0, count(*) FROM entries
        WHERE currency = ? AND at >= ? AND at < ? AND {scope} IS NOT NULL GROUP BY {scope} ORDER BY {scope}"""
    for scope in ("task", "context")
}

TASKS_BY_ID = "SELECT id, sender, context, ceiling_micro, ceiling_currency FROM tasks WHERE id IN {each}"
PUT_TASKS = """INSERT INTO tasks (id, sender, context, ceiling_micro, ceiling_currency) VALUES {rows}
    ON CONFLICT (id) DO UPDATE SET sender = excluded.sender, context = excluded.context,
    ceiling_micro = excluded.ceiling_micro, ceiling_currency = excluded.ceiling_currency"""

_OPENING = "seq, kind, id, task, context, amount_micro, currency, opened_at, expires_at"
_RESERVATIONS = f"""SELECT {_OPENING}, state, metered, shared_micro, estimated_micro, lapsed_at,
    total_micro, total_currency, total_tokens FROM reservations"""
ADD_RESERVATIONS = f"INSERT INTO reservations ({_OPENING}) VALUES {{rows}}"
SET_RESERVATION = """UPDATE reservations SET state = ?, metered = ?, shared_micro = ?, estimated_micro = ?,
    lapsed_at = ?, total_micro = ?, total_currency = ?, total_tokens = ? WHERE seq = ?"""
LAST_RESERVATION = "SELECT coalesce(max(seq), 0) FROM reservations"
RESERVATION_BY_SEQ = f"{_RESERVATIONS} WHERE seq = ?"
RESERVATION_BY_ID = f"{_RESERVATIONS} WHERE id = ? AND kind = 'own'"
LIVE_RESERVATIONS = f"{_RESERVATIONS} WHERE task IN {{each}} AND {_LIVE} ORDER BY seq"
SHARING_RESERVATIONS = f"""{_RESERVATIONS} WHERE task = ? AND {_LIVE} AND shared_micro > 0 ORDER BY seq"""
DUE_RESERVATIONS = f"{_RESERVATIONS} WHERE state = 'open' AND expires_at <= ? ORDER BY expires_at LIMIT ?"
OPEN_RESERVATIONS = f"{_RESERVATIONS} WHERE state = 'open' ORDER BY expires_at"

_ARRIVAL = "seq, id, sender, signature, state, received_at, reply, reservation, price_micro, price_currency, envelope"
_REQUESTS = f"SELECT {_ARRIVAL}, answer, answer_digest FROM requests"
ADD_REQUESTS = f"INSERT INTO requests ({_ARRIVAL}) VALUES {{rows}}"
# Each value is SENDER/ID, and a sender's key is 56 characters.
SEEN = """SELECT sender, id, seq, signature, state, reply FROM requests
    WHERE (id, sender) IN (SELECT substr(value, 58), substr(value, 1, 56) FROM {each} AS pairs)"""
REQUEST = f"{_REQUESTS} WHERE id = ? AND sender = ?"
KEPT_BETWEEN = """SELECT sender, id FROM requests WHERE id >= ? AND id <= ? AND envelope IS NOT NULL
    ORDER BY id, sender LIMIT ?"""
INBOX_AFTER = f"""SELECT {_ARRIVAL}, answer, answer_digest,
    EXISTS (SELECT 1 FROM requests AS other
        WHERE other.id = requests.id AND other.sender <> requests.sender AND other.envelope IS NOT NULL)
    FROM requests WHERE {_WAITING} AND seq > ? ORDER BY seq LIMIT ?"""
HELD = "SELECT id FROM requests WHERE state = 'held' ORDER BY seq"
SET_ANSWER = "UPDATE requests SET state = 'answered', answer = ?, answer_digest = ? WHERE seq = ?"
DROP_REQUEST = "DELETE FROM requests WHERE seq = ?"
# The `+ 0` keeps the planner on the index of turned-away requests, and off a walk through all of them.
FORGET_REQUESTS = f"""DELETE FROM requests WHERE seq IN
    (SELECT seq FROM requests WHERE {_TURNED_AWAY} AND received_at < ? AND seq + 0 <= ? LIMIT ?)"""

ADD_COST = "INSERT INTO costs (at, offering, currency, amount_micro) VALUES (?, ?, ?, ?)"
RECENT_COSTS = "SELECT at, amount_micro FROM costs WHERE currency = ? ORDER BY seq DESC LIMIT ?"
RECENT_OFFERING_COSTS = """SELECT at, amount_micro FROM costs WHERE currency = ? AND offering = ?
    ORDER BY seq DESC LIMIT ?"""

COUNT_ENTRIES = "SELECT count(*) FROM entries"
COUNT_WAITING = f"SELECT count(*) FROM requests WHERE {_WAITING}"
# The rollups that differ from the sums of their entries: what is stored, then what is recomputed.
MISMATCHES = {
    scope: f"""SELECT name, currency, sum(a), sum(b), sum(c), sum(x), sum(y), sum(z) FROM (
        SELECT name, currency, spent_micro AS a, estimated_micro AS b, entries AS c, 0 AS x, 0 AS y, 0 AS z
            FROM rollups WHERE scope = '{scope}'
        UNION ALL
        SELECT {name}, currency, 0, 0, 0, sum(amount_micro), sum(estimated_micro), count(*)
            FROM entries WHERE {name} IS NOT NULL GROUP BY 1, 2
        ) AS sums GROUP BY name, currency
        HAVING sum(a) <> sum(x) OR sum(b) <> sum(y) OR sum(c) <> sum(z) LIMIT ?"""
    for scope, name in {"task": "task", "context": "context", "day": "{day_of_at}", "all": "''"}.items()
}
RESERVED_ROLLUPS = "SELECT scope, name, currency, reserved_micro FROM rollups WHERE reserved_micro <> 0"
