// Package validate checks policy manifests with no cluster.
//
// Read finds the policies in a file. Manifest.Compile takes one through the API server's own libraries, against the
// embedded CRD, and then through the operator's compiler, so it refuses what a cluster would. A Set does that for many
// files, and adds warnings of the rules that are accepted and can never act.
package validate
