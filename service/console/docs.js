// Starts Swagger UI on /docs. This is a file because the security policy forbids inline scripts.

SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#swagger-ui",
  deepLinking: true,
  // By default, Swagger UI may send the API's address to an online validator.
  validatorUrl: null,
});
