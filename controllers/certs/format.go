package certs

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

const (
	// SecretKey is the key in the Secret's data that holds the CAs.
	SecretKey     = "authorities.json"
	formatVersion = 1
)

var errNewerFormat = errors.New("a newer release of Fusebox wrote it")

// document is the stored form. A later release must read what this one wrote: see testdata/format1.json.
type document struct {
	Version     int        `json:"version"`
	Authorities []storedCA `json:"authorities"`
}

type storedCA struct {
	Certificate string    `json:"certificate"`
	Key         string    `json:"key"`
	SignsFrom   time.Time `json:"signsFrom"`
}

func encode(s keyring) ([]byte, error) {
	stored := document{Version: formatVersion}
	for _, c := range s {
		key, err := x509.MarshalPKCS8PrivateKey(c.key)
		if err != nil {
			return nil, err
		}
		stored.Authorities = append(stored.Authorities, storedCA{
			Certificate: string(c.certificatePEM()),
			Key:         string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
			SignsFrom:   c.signsFrom,
		})
	}
	return json.MarshalIndent(stored, "", "  ")
}

// decode reads no data as no CAs.
func decode(data []byte) (keyring, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var stored document
	// The version is read even when another field has a shape that this release does not know.
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Version > formatVersion:
		return nil, fmt.Errorf("it has format %d: %w", stored.Version, errNewerFormat)
	case err != nil:
		return nil, err
	case stored.Version != formatVersion:
		return nil, errors.New("it has no format version")
	}
	var s keyring
	for _, c := range stored.Authorities {
		pair, err := tls.X509KeyPair([]byte(c.Certificate), []byte(c.Key))
		if err != nil {
			return nil, err
		}
		key, isECDSA := pair.PrivateKey.(*ecdsa.PrivateKey)
		if !isECDSA || !pair.Leaf.IsCA {
			return nil, errors.New("it holds a certificate that is not an ECDSA CA")
		}
		s = append(s, ca{certificate: pair.Leaf, key: key, signsFrom: c.SignsFrom})
	}
	return s, nil
}
