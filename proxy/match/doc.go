// Package match finds the route that a request takes, and the values in it that rules use as keys.
//
// Everything works on the normalised path (see Path); the request itself is never changed. An index of the routes'
// path segments narrows the routes to those that could match, and these are then tried in order. Nothing allocates
// per request, given buffers with room.
package match
