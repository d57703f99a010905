export interface FeedStatus {
  /** This process's part. While it is `connecting` or `stopped`, nothing else is known. */
  readonly role: 'following' | 'standing-by' | 'connecting' | 'stopped';
  /** The slot that serves these tables. Absent while there is none. */
  readonly slot?: string;
  /** Whether any process is reading the slot. */
  readonly followed?: boolean;
  /** Log that has been written and not yet acknowledged. */
  readonly lagBytes?: number;
  /** Log that the slot keeps on the database's disk. */
  readonly retainedBytes?: number;
  /** In the follower: the age of the oldest commit that has arrived and is not yet invalidated. */
  readonly lagMs?: number;
}

export interface ChangeFeed {
  /**
   * Resolves once every transaction that committed before the call has been invalidated, whichever process
   * follows. A change to a table's definition may take a second longer. Rejects with `FEED_TIMEOUT` after
   * `waitMs`, and the feed goes on.
   */
  caughtUp(options?: { waitMs?: number }): Promise<void>;
  /** Asks the database how far behind the feed is. */
  status(): Promise<FeedStatus>;
  /** Closes this process's connections, so that another takes over. The slot stays. Never rejects. */
  stop(): Promise<void>;
}
