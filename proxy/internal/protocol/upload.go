package protocol

import "time"

// Uploader is an Exchange of Kind HTTP, whose wait for a response may be the caller's own doing.
type Uploader interface {
	// AwaitWatched is Await that tells watcher, on the caller's goroutine, whom it is about to wait for.
	AwaitWatched(limit time.Duration, watcher UploadWatcher) (Status, error)
}

// UploadWatcher follows one Await. It may hear the same thing many times.
type UploadWatcher interface {
	// Uploading says whether the next move is the caller's, so that Waited stands still. It must not use the Exchange.
	Uploading(uploading bool)
}
