// Firmware that holds both ends of a TLS connection. `sessions N` makes N
// connections and sends data over each. Any other arguments go to Mbed TLS's
// own self-test program.

#define main selfTestMain
#include "programs/test/selftest.c"
#undef main

#include "mbedtls/certs.h"
#include "mbedtls/ssl.h"
#include <stdlib.h>

#define REQUIRE(Condition)                                                     \
  do {                                                                         \
    if (!(Condition)) {                                                        \
      printf("Failed at line %d\n", __LINE__);                                 \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

typedef struct End {
  mbedtls_ssl_config Config;
  mbedtls_ssl_context Ssl;
  struct End *Peer;
  unsigned char Inbox[8192];
  size_t Waiting;
} End;

static End Client, Server;
static mbedtls_ctr_drbg_context Random;

// Every run must do the same work, so the seed is fixed.
static int fixedSeed(void *Unused, unsigned char *Out, size_t Size) {
  memset(Out, 7, Size);
  return 0;
}

static int sendBytes(void *Self, const unsigned char *Data, size_t Size) {
  End *To = ((End *)Self)->Peer;
  REQUIRE(To->Waiting + Size <= sizeof To->Inbox);
  memcpy(To->Inbox + To->Waiting, Data, Size);
  To->Waiting += Size;
  return Size;
}

static int receiveBytes(void *Self, unsigned char *Data, size_t Size) {
  End *At = Self;
  if (At->Waiting < Size)
    return MBEDTLS_ERR_SSL_WANT_READ;
  memcpy(Data, At->Inbox, Size);
  At->Waiting -= Size;
  memmove(At->Inbox, At->Inbox + Size, At->Waiting);
  return Size;
}

static void setUp(End *At, End *Peer, int Role) {
  At->Peer = Peer;
  mbedtls_ssl_config_init(&At->Config);
  REQUIRE(!mbedtls_ssl_config_defaults(&At->Config, Role,
                                       MBEDTLS_SSL_TRANSPORT_STREAM,
                                       MBEDTLS_SSL_PRESET_DEFAULT));
  mbedtls_ssl_conf_rng(&At->Config, mbedtls_ctr_drbg_random, &Random);
  mbedtls_ssl_init(&At->Ssl);
  REQUIRE(!mbedtls_ssl_setup(&At->Ssl, &At->Config));
  mbedtls_ssl_set_bio(&At->Ssl, At, sendBytes, receiveBytes, NULL);
}

static int shakeHands(End *At) {
  int Status = mbedtls_ssl_handshake(&At->Ssl);
  REQUIRE(Status == 0 || Status == MBEDTLS_ERR_SSL_WANT_READ);
  return Status == 0;
}

static void runSession(void) {
  static unsigned char Sent[1024], Received[sizeof Sent];
  REQUIRE(!mbedtls_ssl_session_reset(&Client.Ssl) &&
          !mbedtls_ssl_session_reset(&Server.Ssl));
  for (int Flights = 0; shakeHands(&Client) + shakeHands(&Server) < 2;
       ++Flights)
    REQUIRE(Flights < 8);
  for (int Record = 0; Record < 64; ++Record) {
    REQUIRE(!mbedtls_ctr_drbg_random(&Random, Sent, sizeof Sent));
    REQUIRE(mbedtls_ssl_write(&Client.Ssl, Sent, sizeof Sent) == sizeof Sent);
    REQUIRE(mbedtls_ssl_read(&Server.Ssl, Received, sizeof Sent) ==
            sizeof Sent);
    REQUIRE(!memcmp(Sent, Received, sizeof Sent));
  }
}

int main(int Argc, char **Argv) {
  static mbedtls_x509_crt Authority, Certificate;
  static mbedtls_pk_context Key;
  if (Argc != 3 || strcmp(Argv[1], "sessions"))
    return selfTestMain(Argc, Argv);
  mbedtls_ctr_drbg_init(&Random);
  REQUIRE(!mbedtls_ctr_drbg_seed(&Random, fixedSeed, NULL, NULL, 0));
  REQUIRE(!mbedtls_x509_crt_parse_der(&Authority, mbedtls_test_ca_crt_ec_der,
                                      mbedtls_test_ca_crt_ec_der_len));
  REQUIRE(!mbedtls_x509_crt_parse_der(&Certificate, mbedtls_test_srv_crt_ec_der,
                                      mbedtls_test_srv_crt_ec_der_len));
  REQUIRE(!mbedtls_pk_parse_key(&Key, mbedtls_test_srv_key_ec_der,
                                mbedtls_test_srv_key_ec_der_len, NULL, 0));
  setUp(&Client, &Server, MBEDTLS_SSL_IS_CLIENT);
  setUp(&Server, &Client, MBEDTLS_SSL_IS_SERVER);
  mbedtls_ssl_conf_ca_chain(&Client.Config, &Authority, NULL);
  REQUIRE(!mbedtls_ssl_set_hostname(&Client.Ssl, "localhost"));
  REQUIRE(!mbedtls_ssl_conf_own_cert(&Server.Config, &Certificate, &Key));
  for (int Left = atoi(Argv[2]); Left > 0; --Left)
    runSession();
  return 0;
}
