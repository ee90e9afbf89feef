package protocol

// Handler applies one policy to calls.
type Handler interface {
	// Serve applies the policy to x. The relay forwards whatever Serve leaves uncommitted as if there were no policy:
	// a call not yet sent is sent, a response is relayed, and a broken connection is passed on.
	Serve(x Exchange)
	// Policy is the policy's "namespace/name", for the answers that a relay gives to malformed requests.
	Policy() string
	// Passive reports that the policy must change no call, so the relay treats the call in every way as it would under none.
	Passive() bool
}

// Router finds the policy for the calls of one connection. Its answers change as rules do.
type Router interface {
	// Route returns the handler for a call that names host in its Host header, :authority or TLS server name,
	// or nil if no policy applies. host may be empty or carry a port, and is not kept.
	Route(host []byte) Handler
}
