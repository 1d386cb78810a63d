"""The site gateway: broker, durable forwarder and uplink."""
